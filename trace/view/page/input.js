// Mouse, keys and the address, which names the selection so that it can be shared.

const MIN_WINDOW = 1000;
let drawing = false;

function redraw() {
  if (drawing) return;
  drawing = true;
  requestAnimationFrame(() => {
    drawing = false;
    draw();
  });
}

function setWindow(from, width) {
  width = clamp(width, MIN_WINDOW, length(data));
  state.from = clamp(from, data.from, data.to - width);
  state.to = state.from + width;
  redraw();
}

function zoom(factor, around = (state.from + state.to) / 2) {
  factor = clamp(factor, MIN_WINDOW / length(state), Infinity);
  setWindow(around - (around - state.from) * factor, length(state) * factor);
}

function select({ tx = null, deadlock = null }) {
  const caused = tx ? waits.filter(wait => wait.cause.id === tx.id || wait.blocker.id === tx.id) : [];
  Object.assign(state, { tx, deadlock, caused });
  history.replaceState(null, '', deadlock ? `#deadlock=${deadlock.index}` : tx ? `#tx=${tx.id}` : '#');
  showDetail();
  redraw();
}

// reveal selects a transaction or a deadlock and brings it into view.
function reveal(target) {
  select(target);
  const shown = (target.deadlock?.cycle.map(party => txById.get(party.id)) ?? [target.tx]).filter(Boolean);
  if (!shown.length) return;
  const from = Math.min(...shown.map(tx => tx.from)), width = Math.max(...shown.map(tx => tx.to)) - from;
  setWindow(from - width / 2, 2 * width);
  $('scroller').scrollTop = shown[0].lane.y - size.lanes / 2;
  $('detail').scrollIntoView({ block: 'nearest' });
}

function follow(hash) {
  const params = new URLSearchParams(hash.slice(1));
  reveal({ tx: txById.get(Number(params.get('tx') ?? NaN)), deadlock: deadlocks[Number(params.get('deadlock') ?? NaN)] });
}

// Each probe says what lies at a point of its plot: a tip, and what a click selects.
const probes = {
  heat(x, y) {
    const r = Math.floor(y / size.heatRow), row = heatRows[r];
    if (!row) return null;
    const [from, to] = [timeAt(x - HEAT_CELL / 2), timeAt(x + HEAT_CELL / 2)];
    const here = waits.filter(wait => wait.firstRow <= r && r <= wait.lastRow && wait.from <= to && wait.to >= from);
    const worst = longestOf(here);
    const lines = [data.ranges[row.first] + (row.last === row.first ? '' : ` to ${data.ranges[row.last]}`), plural(here.length, 'wait')];
    if (worst) lines.push(`the longest, ${duration(length(worst))}, because of ${nameOf(worst.cause)}`);
    return { tip: lines.join('\n'), tx: txById.get(worst?.waiter.id) };
  },

  store(x, y) {
    const [from, to] = [timeAt(x - 5), timeAt(x + 5)];
    if (y > 18) {
      const deadlock = deadlocks[search(deadlocks, d => d.time >= from)];
      return deadlock?.time <= to ? { tip: `deadlock of ${deadlock.cycle.map(nameOf).join(', ')}`, deadlock } : null;
    }
    const lines = data.marks.filter(mark => mark.from <= to && mark.to >= from).slice(0, LISTED).map(mark => ({
      checkpoint: `checkpoint up to seq ${mark.seq ?? 0}, ${duration(length(mark))}`,
      split: `split of ${mark.range} into ${mark.count} shards`,
      merge: `merge of ${mark.count} shards into ${mark.range}`,
      lost: `${mark.count} events lost`,
    })[mark.kind]);
    const syncs = search(data.syncs, time => time > to) - search(data.syncs, time => time >= from);
    return { tip: [...lines, plural(syncs, 'log sync')].join('\n') };
  },

  lanes(x, y) {
    y += $('scroller').scrollTop;
    const lane = lanes[search(lanes, l => l.y + l.height >= y)], time = timeAt(x);
    if (!lane || lane.y > y + 1) return null;
    const near = lane.txs.slice(search(lane.txs, tx => tx.to >= timeAt(x - 2)), search(lane.txs, tx => tx.from > timeAt(x + 2)));
    const tx = longestOf(near), wait = tx?.waits?.find(w => w.from <= time && time <= w.to);
    if (!tx) return null;
    const lines = [nameOf(tx), `${duration(length(tx))}, ${tx.outcome}`];
    if (wait) lines.push(`waits ${duration(length(wait))} for ${data.ranges[wait.waiter.range]}, behind ${nameOf(wait.blocker)}`);
    return { tip: lines.join('\n'), tx };
  },
};

function pointOf(event) {
  const rect = event.currentTarget.getBoundingClientRect();
  return { x: event.clientX - rect.left, y: event.clientY - rect.top };
}

function probe(event) {
  const { x, y } = pointOf(event);
  return x < GUTTER ? null : probes[event.currentTarget.id]?.(x, y);
}

function showTip(event, text) {
  const tip = Object.assign($('tip'), { hidden: !text, textContent: text ?? '' });
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
}

// Dragging pans a plot, but on the overview it sweeps out a window.
function drag(canvas, start, { x, y }) {
  if (canvas.id === 'overview') {
    const [a, b] = [start.x, x].map(edge => clamp(timeAt(edge, data), data.from, data.to));
    return setWindow(Math.min(a, b), Math.abs(a - b));
  }
  if (canvas.id === 'lanes') $('scroller').scrollTop = start.top - (y - start.y);
  setWindow(start.from - ((x - start.x) / size.plot) * length(state), length(state));
}

function click(event) {
  const { id } = event.currentTarget, found = probe(event) ?? {};
  if (id === 'overview') setWindow(timeAt(pointOf(event).x, data) - length(state) / 2, length(state));
  else if (id === 'lanes') select(found);
  else reveal(found);
}

function listen(canvas) {
  let start = null;
  canvas.onpointerdown = event => {
    if (event.button) return;
    start = { ...pointOf(event), from: state.from, top: $('scroller').scrollTop, moved: false };
    if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = event => {
    const point = pointOf(event);
    showTip(event, start ? null : probe(event)?.tip);
    if (start && (start.moved ||= Math.hypot(point.x - start.x, point.y - start.y) > 3)) drag(canvas, start, point);
  };
  canvas.onpointerup = event => {
    if (start && !start.moved) click(event);
    start = null;
  };
  canvas.onpointercancel = () => (start = null);
  canvas.onpointerleave = event => showTip(event, null);
  canvas.addEventListener('wheel', event => {
    const { x } = pointOf(event);
    if (x < GUTTER) return; // over the names, the wheel scrolls
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) setWindow(state.from + (event.deltaX / size.plot) * length(state), length(state));
    else zoom(Math.exp(clamp(event.deltaY, -200, 200) / 300), canvas.id === 'overview' ? undefined : timeAt(x));
  }, { passive: false });
}

function find(query) {
  const ranges = data.ranges.map(text => text.includes(query));
  const tx = txById.get(Number(query)) ?? longestOf(txs.filter(t => t.label.includes(query))) ??
    txById.get(longestOf(waits.filter(wait => ranges[wait.waiter.range]))?.waiter.id);
  reveal({ tx });
  if (!tx) $('detail').replaceChildren(p('Nothing drawn here has ', code(query), ' as its id, in its label or in a key that it waited for.'));
}

const shortcuts = {
  '+': () => zoom(0.5),
  '=': () => zoom(0.5),
  '-': () => zoom(2),
  0: () => setWindow(data.from, length(data)),
  ArrowLeft: () => setWindow(state.from - length(state) / 4, length(state)),
  ArrowRight: () => setWindow(state.from + length(state) / 4, length(state)),
  Escape: () => select({}),
};

function refit() {
  layOut();
  draw();
}

document.querySelectorAll('canvas').forEach(listen);
$('zoom-in').onclick = shortcuts['+'];
$('zoom-out').onclick = shortcuts['-'];
$('zoom-all').onclick = shortcuts[0];
$('scroller').onscroll = redraw;
$('find').onsubmit = event => {
  event.preventDefault();
  find($('query').value.trim());
};
onkeydown = event => event.target === $('query') || event.ctrlKey || event.metaKey || event.altKey || shortcuts[event.key]?.();
onhashchange = () => follow(location.hash);
onclick = event => event.target.hash === location.hash && follow(location.hash); // a link to what is already selected
onresize = refit;
matchMedia('(prefers-color-scheme: dark)').onchange = refit;

showSummary();
layOut();
follow(location.hash);
draw();
