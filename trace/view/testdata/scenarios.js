// Scenarios that browser_test.go runs inside a page, as a user would act.

function expect(holds, what) {
  if (!holds) throw new Error(what);
}

function expectText(id, ...parts) {
  const text = $(id).textContent.replaceAll('\u00a0', ' ');
  for (const part of parts) expect(text.includes(part), `#${id} lacks ${part}: ${text}`);
}

function send(id, type, x, y, more) {
  const { left, top } = $(id).getBoundingClientRect(), Event = type === 'wheel' ? WheelEvent : PointerEvent;
  $(id).dispatchEvent(new Event(type, { clientX: left + x, clientY: top + y, ...more }));
  draw();
}

function sweep(id, x, y, toX = x) {
  send(id, 'pointerdown', x, y);
  send(id, 'pointermove', toX, y);
  send(id, 'pointerup', toX, y);
}

function submit(query) {
  $('query').value = query;
  $('find').requestSubmit();
}

function expectColor(id, x, y, name) {
  const copy = document.createElement('canvas').getContext('2d');
  copy.drawImage($(id), -Math.floor(x * devicePixelRatio), -Math.floor(y * devicePixelRatio));
  const pixel = [...copy.getImageData(0, 0, 1, 1).data];
  expect(rgb(color[name]).every((c, i) => Math.abs(c - pixel[i]) < 3), `#${id} at ${x},${y} is ${pixel}, not ${name}`);
}

const atMs = ms => xOf(ms * 1e6);
const press = key => dispatchEvent(new KeyboardEvent('keydown', { key }));

function sample() {
  const key = '"k/<\/script><img/src=x/onerror=window.hacked=1>"', label = '"<b>audit</b><\!--<\script>\\x1b[2J"';
  expectText('detail', `${label} caused 78% of the waiting`, 'Still waiting at the end: 20 ms');
  expectText('tables', key, label);

  const y = txById.get(2).lane.y + 3;
  for (const [ms, name] of [[5, 'plot'], [45, 'waiting'], [52, 'holding'], [65, 'syncing']]) expectColor('lanes', atMs(ms), y, name);
  expectColor('heat', atMs(30), 3, 'hot');
  expectColor('heat', atMs(70), 3, 'plot');
  expectColor('store', atMs(78), 5, 'checkpoint');
  send('store', 'pointermove', atMs(85), 5);
  expectText('tip', 'checkpoint up to seq 1, 15 ms', 'split of ["", end) into 2 shards');
  send('lanes', 'pointermove', atMs(45), y);
  expectText('tip', `waits 40 ms for ${key}, behind 1 ${label}`);

  sweep('lanes', atMs(45), y);
  expectText('detail', 'Transaction 2 "transfer"', 'committed at seq 1', 'Holding 9 ms, waiting 41 ms, syncing 10 ms');
  expect(location.hash === '#tx=2', 'the address names the selection');
  sweep('heat', atMs(30), 2.5 * size.heatRow);
  expectText('detail', 'Transaction 3', `behind 2 "transfer", itself held up by 1 ${label}`, 'deadlock victim');
  sweep('store', atMs(55), 26);
  expectText('detail', '3 "transfer" (the victim) waits for "z", behind 2 "transfer"');
  expect($('detail').querySelectorAll('svg > path').length === 2, 'the cycle has two arrows');
  submit('import');
  expectText('detail', 'Transaction 4', 'It held up: 20 ms');
  submit('<i>');
  expectText('detail', 'Nothing drawn here has <i>');

  press('0');
  sweep('overview', atMs(20), 5, atMs(40));
  expect(Math.abs(state.from - 20e6) < 2e5 && Math.abs(state.to - 40e6) < 2e5, 'a sweep of the overview sets the window');
  sweep('lanes', GUTTER + size.plot, y, GUTTER + size.plot / 2);
  expect(Math.abs(state.from - 30e6) < 3e5, 'a drag pans');
  const x = Math.round(atMs(45)), under = timeAt(x);
  send('lanes', 'wheel', x, y, { deltaY: -200 });
  expect(length(state) < 11e6 && Math.abs(timeAt(x) - under) < 1e5, 'the wheel zooms around the pointer');

  expect(!window.hacked && !document.querySelector('img, td b'), 'hostile text stayed text');
}

function empty() {
  expectText('detail', 'No transaction waited');
  expectText('warnings', 'cut short');
  for (const id of ['overview', 'heat', 'store', 'lanes']) sweep(id, 400, 5);
  submit('');
}

function million() {
  expect(data.totals.Events > 1e6 && txs.length === 50000 && waits.length === 49999, 'everything is drawn');
  expect(document.querySelectorAll('*').length < 500, 'the document does not grow with the trace');
  submit('31234');
  draw();
  expectText('detail', 'Transaction 31234 "job 14"', 'behind 31233', 'It held up');
  expect(length(state) < length(data) && state.from <= state.tx.from && state.tx.to <= state.to, 'it is in view');
}

function run(scenario) {
  try {
    scenario();
    expect(performance.getEntriesByType('resource').length === 0, 'nothing was fetched');
    document.body.dataset.result = 'passed';
  } catch (error) {
    document.body.dataset.result = error.stack;
  }
}
