// The text of the page. Strings from the trace only ever become text nodes.

const LISTED = 6; // waits in each list of the detail
const LISTED_DEADLOCKS = 8;

function fill(node, attributes, children) {
  for (const name in attributes) node.setAttribute(name, attributes[name]);
  node.append(...children.flat().filter(child => child !== null));
  return node;
}

const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
const p = (...children) => el('p', {}, ...children);
const code = text => el('code', {}, text);
const link = (id, text) => (txById.has(id) ? el('a', { href: `#tx=${id}` }, text) : el('span', {}, text));
const partyLink = party => link(party.id, nameOf(party));
const rangeOf = party => code(data.ranges[party.range]);

function table(title, heads, rows) {
  if (!rows.length) return [];
  const cells = (tag, row) => el('tr', {}, row.map(cell => el(tag, {}, cell)));
  return [el('h2', {}, title), el('table', {}, cells('th', heads), rows.map(row => cells('td', row)))];
}

function showSummary() {
  const t = data.totals, percent = (part, whole) => (whole ? `${((100 * part) / whole).toFixed(1)}%` : '–');
  $('totals').append(...[
    [duration(t.To - t.From), 'traced'], [count(t.Events), 'events'], [count(t.Transactions), 'transactions'],
    [count(t.Waits), 'waits'], [duration(t.Waited), 'spent waiting'], [count(t.Deadlocks), 'deadlocks'],
    [percent(t.CachedGrants, t.Grants), 'lock cache hits'], [percent(t.CachedReads, t.Reads), 'read cache hits'],
  ].map(([value, name]) => el('div', {}, el('dt', {}, name), el('dd', {}, value))));
  $('warnings').append(...data.warnings.map(warning => p(warning)));
  $('tables').append(
    ...table('Transactions at fault', ['transaction, and what it held', 'caused', 'waits'], data.topCulprits.map(row =>
      [[link(row.show, row.name), ' ', el('span', { class: 'dim' }, row.holding)], duration(row.caused), count(row.waits)])),
    ...table('Labels', ['label', 'caused', 'waited'], data.topLabels.map(row =>
      [link(row.show, row.name), duration(row.caused), duration(row.waited)])),
    ...table('Ranges', ['range', 'waited', 'waits'], data.topRanges.map(row =>
      [link(row.show, row.name), duration(row.waited), count(row.waits)])),
    ...table('Deadlocks', ['victim', 'cycle', 'at'], deadlocks.slice(0, LISTED_DEADLOCKS).map(deadlock =>
      [deadlockLink(deadlock, nameOf(deadlock.cycle.find(party => party.id === deadlock.victim) ?? {})),
        count(deadlock.cycle.length), instant(deadlock.time)])),
  );
}

function deadlockLink(deadlock, text) {
  return deadlock ? el('a', { href: `#deadlock=${deadlock.index}` }, text) : null;
}

function describeTrace() {
  const [worst] = data.topCulprits, stuck = waits.filter(wait => wait.outcome === 'unfinished');
  if (!worst) return [p(data.totals.Waits ? 'The trace does not show who caused its waits.' : 'No transaction waited for a lock.')];
  const label = data.topLabels.reduce((a, b) => (b.caused > a.caused ? b : a));
  return [
    el('h2', {}, 'Where to look'),
    p('Transactions of ', code(label.name), ` caused ${Math.round((100 * label.caused) / (data.totals.Waited || 1))}% of the waiting.`),
    p('The worst single one is ', link(worst.show, worst.name), ', which held ', code(worst.holding),
      ` and caused ${duration(worst.caused)} in ${plural(worst.waits, 'wait')}.`),
    ...waitList('Still waiting at the end', stuck, wait => [partyLink(wait.waiter), ' ', ...describeWait(wait)]),
  ];
}

function waitList(title, list, describe) {
  if (!list.length) return [];
  const shown = [...list].sort((a, b) => length(b) - length(a)).slice(0, LISTED);
  return [
    el('h3', {}, `${title}: ${duration(total(list))} in ${plural(list.length, 'wait')}`),
    ...shown.map(wait => p(describe(wait))),
    ...(list.length > LISTED ? [el('p', { class: 'dim' }, `and ${count(list.length - LISTED)} more`)] : []),
  ];
}

const describeWant = wait => [el('b', {}, duration(length(wait))), ` for ${wait.mode} on `, rangeOf(wait.waiter)];

function describeWait(wait) {
  const parts = [...describeWant(wait), ', behind ', partyLink(wait.blocker)];
  if (wait.cause.id !== wait.blocker.id) parts.push(', itself held up by ', partyLink(wait.cause));
  if (wait.cause.id) parts.push(', holding ', rangeOf(wait.cause));
  if (wait.outcome !== 'granted') parts.push(` (${wait.outcome})`);
  return parts;
}

function describeTx(tx) {
  const waited = total(tx.waits ?? []), deadlock = deadlocks.find(d => d.cycle.some(party => party.id === tx.id));
  const held = new Set(state.caused.map(wait => data.ranges[(wait.cause.id === tx.id ? wait.cause : wait.blocker).range]));
  return [
    el('h2', {}, `Transaction ${nameOf(tx)}`),
    p(`Began at ${instant(tx.from)}, ${plural(tx.locks, 'grant')}, `,
      el('span', failed(tx) ? { class: 'bad' } : {}, tx.outcome), tx.seq ? ` at seq ${tx.seq}. ` : '. ', deadlockLink(deadlock, 'See its deadlock.')),
    p(`Holding ${duration(Math.max(0, tx.released - tx.from - waited))}, waiting ${duration(waited)}, syncing ${duration(tx.to - tx.released)}.`),
    ...(held.size ? [p('In the way with ', [...held].slice(0, LISTED).flatMap((text, i) => [i ? ', ' : '', code(text)]))] : []),
    ...waitList('It waited', tx.waits ?? [], describeWait),
    ...waitList('It held up', state.caused, wait => [partyLink(wait.waiter), ' ', ...describeWant(wait)]),
  ];
}

// drawCycle sets the transactions on an ellipse, each pointing to the next.
function drawCycle({ cycle, victim }) {
  const at = turn => [150 - 100 * Math.cos(turn * 2 * Math.PI), 70 - 52 * Math.sin(turn * 2 * Math.PI)];
  const head = svg('marker', { id: 'head', markerWidth: 6, markerHeight: 6, refX: 5, refY: 3, orient: 'auto' }, svg('path', { d: 'M0 0L6 3L0 6z' }));
  const parts = cycle.flatMap((party, i) => {
    const [x, y] = at(i / cycle.length), [nextX, nextY] = at((i + 1) / cycle.length);
    const clear = ([px, py]) => [[x, y], [nextX, nextY]].every(([bx, by]) => Math.abs(px - bx) > 35 || Math.abs(py - by) > 13);
    const arc = Array.from({ length: 60 }, (_, step) => at((i + step / 60) / cycle.length)).filter(clear);
    return [
      arc.length > 1 ? svg('path', { d: `M${arc.join('L')}`, 'marker-end': 'url(#head)' }) : null,
      svg('g', party.id === victim ? { class: 'victim' } : {},
        svg('rect', { x: x - 32, y: y - 10, width: 64, height: 20, rx: 4 }), svg('text', { x, y }, String(party.id))),
    ];
  });
  return svg('svg', { width: 300, height: 140, role: 'img', 'aria-label': 'The cycle' }, head, parts);
}

function describeDeadlock(deadlock) {
  const { cycle, index } = deadlock;
  return [
    el('h2', {}, `Deadlock ${count(index + 1)} of ${count(deadlocks.length)}, at ${instant(deadlock.time)}`),
    drawCycle(deadlock),
    ...cycle.map((party, i) => p(partyLink(party), party.id === deadlock.victim ? el('span', { class: 'bad' }, ' (the victim)') : null,
      ' waits for ', rangeOf(party), ', behind ', partyLink(cycle[(i + 1) % cycle.length]))),
    p(deadlockLink(deadlocks[index - 1], '← previous'), '\u2003', deadlockLink(deadlocks[index + 1], 'next →')),
  ];
}

function showDetail() {
  $('detail').replaceChildren(...(state.deadlock ? describeDeadlock(state.deadlock) : state.tx ? describeTx(state.tx) : describeTrace()));
}

