// The plots. They share one horizontal scale, right of a gutter for names.

const GUTTER = 170;
const HEAT_CELL = 3; // pixels across
const MAX_ARROWS = 48;
const size = { plot: 1, heatRow: 1, lanes: 1 };
const color = {};

const xOf = time => GUTTER + ((time - state.from) / length(state)) * size.plot;
const timeAt = (x, span = state) => span.from + ((x - GUTTER) / size.plot) * length(span);
const onPlot = time => clamp(xOf(time), GUTTER - 2, GUTTER + size.plot + 2);
const rgb = hex => [1, 3, 5].map(at => parseInt(hex.slice(at, at + 2), 16));

function layOut() {
  const style = getComputedStyle(document.documentElement);
  for (const name of ['page', 'plot', 'line', 'text', 'dim', 'holding', 'waiting', 'hot', 'syncing', 'checkpoint', 'bad']) {
    color[name] = style.getPropertyValue(`--${name}`).trim();
  }
  size.plot = Math.max(60, $('scroller').clientWidth - GUTTER);
  size.heatRow = clamp(Math.floor((innerHeight * 0.2) / (heatRows.length || 1)), 3, 18);
  resize('overview', 40);
  resize('heat', heatRows.length * size.heatRow || 24);
  resize('store', 34);
  resize('axis', 18);
  size.lanes = $('scroller').clientHeight;
  resize('lanes', size.lanes);

  const pitch = clamp(Math.floor((size.lanes - 24 * groups.length) / lanes.length), 4, 22);
  let y = 0;
  for (const group of groups) {
    group.y = y;
    const height = Math.max(pitch, Math.floor(18 / group.lanes.length));
    for (const lane of group.lanes) {
      Object.assign(lane, { y, height: height - 1 });
      y += height;
    }
    y += 6;
  }
  $('spacer').style.height = `${Math.max(y, size.lanes)}px`;
}

function resize(id, height) {
  const canvas = $(id), width = GUTTER + size.plot;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
}

// blank clears a canvas and returns its context, in CSS pixels.
function blank(id, background = color.plot) {
  const ctx = $(id).getContext('2d');
  ctx.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  Object.assign(ctx, { font: '11px system-ui, sans-serif', textBaseline: 'middle', imageSmoothingEnabled: false });
  box(ctx, color.page, 0, 0, GUTTER, $(id).clientHeight);
  box(ctx, background, GUTTER, 0, size.plot, $(id).clientHeight);
  return ctx;
}

function box(ctx, fill, x, y, width, height) {
  ctx.fillStyle = fill;
  ctx.fillRect(x, y, width, height);
}

function write(ctx, fill, text, x, y, align = 'left') {
  Object.assign(ctx, { fillStyle: fill, textAlign: align });
  ctx.fillText(text, x, y);
}

// caption names a row in the gutter, leaving out the middle of a long name.
function caption(ctx, text, y, fill = color.dim) {
  let shown = text;
  for (let keep = 20; ctx.measureText(shown).width > GUTTER - 10; keep--) {
    shown = `${text.slice(0, keep)}…${text.slice(-keep)}`;
  }
  write(ctx, fill, shown, GUTTER - 8, y, 'right');
}

function clipToPlot(ctx, draw) {
  ctx.save();
  ctx.beginPath();
  ctx.rect(GUTTER, 0, size.plot, ctx.canvas.clientHeight);
  ctx.clip();
  draw();
  ctx.restore();
}

// A Coverage adds up how much of each column of a window some spans cover. A
// span costs the same whether it is a sliver of one column or crosses them all.
class Coverage {
  constructor(columns, span) {
    Object.assign(this, { columns, from: span.from, scale: columns / length(span), steps: new Float64Array(columns + 2) });
  }

  add(from, to) {
    this.step((from - this.from) * this.scale, 1);
    this.step((to - this.from) * this.scale, -1);
  }

  step(x, sign) {
    x = clamp(x, 0, this.columns);
    const column = Math.floor(x);
    this.steps[column] += sign * (column + 1 - x);
    this.steps[column + 1] += sign * (x - column);
  }

  sums() {
    let sum = 0;
    return this.steps.subarray(0, this.columns).map(step => ((sum += step) < 1e-9 ? 0 : sum));
  }
}

// paint stretches one row of pixels across the plot.
const strip = document.createElement('canvas').getContext('2d');
function paint(ctx, image, y, height) {
  if (strip.canvas.width !== image.width) Object.assign(strip.canvas, { width: image.width, height: 1 });
  strip.clearRect(0, 0, image.width, 1);
  strip.putImageData(image, 0, 0);
  ctx.drawImage(strip.canvas, GUTTER, y, size.plot, height);
}

function drawOverview() {
  const ctx = blank('overview'), height = $('overview').clientHeight;
  const coverage = new Coverage(size.plot, data);
  for (const wait of waits) coverage.add(wait.from, wait.to);
  const sums = coverage.sums(), peak = Math.max(...sums);
  sums.forEach((sum, x) => sum && box(ctx, color.waiting, GUTTER + x, height, 1, -Math.max(1, (sum / peak) * (height - 4))));
  caption(ctx, 'waiters, whole trace', 13);
  caption(ctx, `peak ${Number(peak.toPrecision(2))}`, 28);
  const [left, right] = [state.from, state.to].map(time => GUTTER + ((time - data.from) / length(data)) * size.plot);
  ctx.strokeStyle = color.text;
  ctx.strokeRect(left + 0.5, 0.5, Math.max(2, right - left - 1), height - 1);
}

function drawHeat() {
  const ctx = blank('heat'), columns = Math.ceil(size.plot / HEAT_CELL);
  if (!heatRows.length) return write(ctx, color.dim, 'No transaction waited for a lock.', GUTTER + 8, 12);
  const rows = heatRows.map(() => new Coverage(columns, state));
  for (const wait of waits) {
    if (wait.to < state.from || wait.from > state.to) continue;
    for (let row = wait.firstRow; row <= wait.lastRow; row++) rows[row].add(wait.from, wait.to);
  }
  const sums = rows.map(row => row.sums()), peak = Math.max(...sums.map(row => Math.max(...row)));
  const [warm, hot] = [rgb(color.waiting), rgb(color.hot)], every = Math.ceil(14 / size.heatRow);
  sums.forEach((row, r) => {
    const image = new ImageData(columns, 1);
    row.forEach((sum, x) => {
      const level = Math.sqrt(sum / peak), mix = Math.max(0, 2 * level - 1);
      if (sum) image.data.set([...warm.map((c, i) => c + (hot[i] - c) * mix), 30 + 450 * level], 4 * x);
    });
    paint(ctx, image, r * size.heatRow, size.heatRow);
    const y = (r + 0.5) * size.heatRow;
    if (r % every === every >> 1 && y + 5 <= heatRows.length * size.heatRow) caption(ctx, data.ranges[heatRows[r].first], y);
  });
  $('heat-scale').textContent = `${Number(peak.toPrecision(2))} waiting`;
}

// eachColumn calls draw for the first item in each pixel column that has one.
function eachColumn(items, timeOf, draw) {
  for (let i = search(items, item => timeOf(item) >= state.from); i < items.length && timeOf(items[i]) <= state.to; ) {
    const x = Math.floor(xOf(timeOf(items[i])));
    draw(x);
    i = Math.max(i + 1, search(items, item => timeOf(item) >= timeAt(x + 1)));
  }
}

function drawStore() {
  const ctx = blank('store');
  caption(ctx, 'log and shards', 9);
  caption(ctx, 'deadlocks', 26);
  clipToPlot(ctx, () => {
    eachColumn(data.syncs, time => time, x => box(ctx, color.syncing, x, 13, 1, 5));
    const marks = data.marks.filter(mark => mark.to >= state.from && mark.from <= state.to);
    for (const mark of marks.filter(m => m.kind === 'checkpoint')) {
      box(ctx, color.checkpoint, onPlot(mark.from), 2, Math.max(2, onPlot(mark.to) - onPlot(mark.from)), 10);
    }
    for (const mark of marks.filter(m => m.kind !== 'checkpoint')) {
      const symbol = { split: '▲', merge: '▼', lost: '✕' }[mark.kind];
      write(ctx, mark.kind === 'lost' ? color.bad : color.text, symbol, xOf(mark.from), 8, 'center');
    }
    eachColumn(deadlocks, deadlock => deadlock.time, x => write(ctx, color.bad, '◆', x, 26, 'center'));
  });
}

function drawAxis() {
  const ctx = blank('axis', color.page), least = (length(state) * 110) / size.plot;
  const step = [1, 2, 5, 10].map(n => n * 10 ** Math.floor(Math.log10(least))).find(n => n >= least);
  for (let i = 0; i <= length(state) / step; i++) {
    const time = (Math.ceil(state.from / step) + i) * step;
    box(ctx, color.dim, Math.round(xOf(time)), 4, 1, 14);
    write(ctx, color.dim, instant(time, step), xOf(time) + 4, 9);
  }
  $('window').textContent = `${duration(length(state))} from ${instant(state.from, step / 10)}`;
}

function inWindow(list) {
  return list.slice(search(list, tx => tx.to >= state.from), search(list, tx => tx.from > state.to));
}

// paintLane colours each pixel by the share of its time in each activity, so
// that the picture is true at any zoom.
function paintLane(ctx, lane, shown) {
  const [locked, waiting, syncing] = [0, 1, 2].map(() => new Coverage(size.plot, state));
  for (const tx of shown) {
    locked.add(tx.from, tx.released);
    syncing.add(tx.released, tx.to);
    if (tx.waits) for (const wait of tx.waits) waiting.add(wait.from, wait.to);
  }
  const [l, w, s] = [locked.sums(), waiting.sums(), syncing.sums()];
  const [holdInk, waitInk, syncInk] = [color.holding, color.waiting, color.syncing].map(rgb);
  const image = new ImageData(size.plot, 1);
  for (let x = 0; x < size.plot; x++) {
    const h = Math.max(0, l[x] - w[x]), busy = h + w[x] + s[x];
    if (!busy) continue;
    for (let i = 0; i < 3; i++) image.data[4 * x + i] = (h * holdInk[i] + w[x] * waitInk[i] + s[x] * syncInk[i]) / busy;
    image.data[4 * x + 3] = 50 + 205 * busy;
  }
  paint(ctx, image, lane.y, lane.height);
}

// annotate marks the transactions that are wide enough to tell apart.
function annotate(ctx, lane, shown) {
  const least = (5 * length(state)) / size.plot;
  for (const tx of shown) {
    if (length(tx) < least) continue;
    const left = onPlot(tx.from), right = onPlot(tx.to);
    box(ctx, color.plot, Math.floor(left) - 1, lane.y, 1, lane.height);
    if (failed(tx)) box(ctx, color.bad, right - 3, lane.y, 3, lane.height);
    if (lane.height >= 12 && right - left > 40 && ctx.measureText(tx.id).width < right - left - 8) {
      const first = tx.waits?.find(wait => onPlot(wait.to) > left + 20);
      const onBlue = onPlot(Math.min(first?.from ?? Infinity, tx.released)) > left + 20;
      write(ctx, onBlue ? color.page : color.text, tx.id, left + 5, lane.y + lane.height / 2 + 1);
    }
  }
}

// arrow points from a waiter to the transaction in its way at a given time.
function arrow(ctx, ink, waiterId, blockerId, time) {
  const [waiter, blocker] = [txById.get(waiterId), txById.get(blockerId)];
  if (!waiter || !blocker) return;
  const x = Math.round(xOf(time)) + 0.5, down = blocker.lane.y > waiter.lane.y ? 1 : -1;
  const tail = waiter.lane.y + waiter.lane.height / 2, head = blocker.lane.y + blocker.lane.height / 2;
  box(ctx, ink, x - 0.5, tail, 1, head - tail);
  box(ctx, ink, x - 1.5, tail - 1.5, 3, 3);
  ctx.fill(new Path2D(`M${x} ${head}l-3 ${-6 * down}h6z`));
}

function drawArrows(ctx) {
  const seen = wait => {
    const blocker = txById.get(wait.blocker.id) ?? wait;
    return { wait, from: Math.max(wait.from, blocker.from, state.from), to: Math.min(wait.to, blocker.released ?? wait.to, state.to) };
  };
  const least = (8 * length(state)) / size.plot;
  const candidates = state.tx ? [...(state.tx.waits ?? []), ...state.caused] : waits.filter(wait => length(wait) > least);
  const spans = candidates.map(seen).filter(span => length(span) >= 0);
  if (state.deadlock) {
    const { cycle, time } = state.deadlock, gap = (7 * length(state)) / size.plot;
    cycle.forEach((party, i) => arrow(ctx, color.bad, party.id, cycle[(i + 1) % cycle.length].id, time - i * gap));
  } else if (state.tx || spans.length <= MAX_ARROWS) {
    spans.sort((a, b) => length(b) - length(a)).slice(0, MAX_ARROWS).forEach((span, i, all) => {
      arrow(ctx, color.text, span.wait.waiter.id, span.wait.blocker.id, span.from + (length(span) * (i + 2)) / (all.length + 2));
    });
  }
}

function drawLanes() {
  const ctx = blank('lanes'), top = $('scroller').scrollTop;
  const visible = lanes.slice(search(lanes, lane => lane.y + lane.height >= top), search(lanes, lane => lane.y > top + size.lanes));
  clipToPlot(ctx, () => {
    ctx.translate(0, -top);
    for (const lane of visible) {
      const shown = inWindow(lane.txs);
      paintLane(ctx, lane, shown);
      annotate(ctx, lane, shown);
    }
    drawArrows(ctx);
    Object.assign(ctx, { strokeStyle: color.text, lineWidth: 2 });
    for (const tx of state.deadlock?.cycle.map(party => txById.get(party.id)) ?? [state.tx]) {
      if (tx) ctx.strokeRect(onPlot(tx.from), tx.lane.y, onPlot(tx.to) - onPlot(tx.from), tx.lane.height);
    }
  });
  groups.forEach((group, i) => {
    const bottom = (groups[i + 1]?.y ?? Infinity) - top;
    if (i) box(ctx, color.line, 0, group.y - top - 4, GUTTER + size.plot, 1);
    caption(ctx, group.name, Math.min(Math.max(group.y - top, 0) + 9, bottom - 14), color.text);
  });
}

function draw() {
  drawOverview();
  drawHeat();
  drawStore();
  drawAxis();
  drawLanes();
}

