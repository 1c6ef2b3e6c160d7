'use strict';
// The trace, decoded from the rows that data.go writes. Times are nanoseconds.

const $ = id => document.getElementById(id);
const data = JSON.parse($('data').textContent);
for (const name in data) data[name] ??= [];
data.to = Math.max(data.to, data.from + 1000);

const MAX_GROUPS = 8; // labels with lanes of their own
const MAX_HEAT_ROWS = 48;

function decodeParty(row, at) {
  return { id: row[at], label: data.texts[row[at + 1]], range: row[at + 2] };
}

function decodeTxs(row) {
  const list = [];
  for (let at = 0, from = 0; at < row.length; at += 8) {
    from += row[at + 2];
    const released = from + row[at + 3];
    list.push({
      id: row[at], label: data.texts[row[at + 1]], from, released, to: released + row[at + 4],
      outcome: data.texts[row[at + 5]], seq: row[at + 6], locks: row[at + 7], waits: null, lane: null,
    });
  }
  return list;
}

function decodeWaits(row) {
  const list = [];
  for (let at = 0; at < row.length; at += 13) {
    list.push({
      from: row[at], to: row[at] + row[at + 1], mode: data.texts[row[at + 2]], outcome: data.texts[row[at + 3]],
      waiter: decodeParty(row, at + 4), blocker: decodeParty(row, at + 7), cause: decodeParty(row, at + 10),
    });
  }
  return list;
}

function decodeDeadlock(row, index) {
  const cycle = [];
  for (let at = 2; at < row.length; at += 3) cycle.push(decodeParty(row, at));
  return { index, time: row[0], victim: row[1], cycle };
}

const txs = decodeTxs(data.txs);
const waits = decodeWaits(data.waits);
const deadlocks = data.deadlocks.map(decodeDeadlock);
const txById = new Map();
for (const tx of txs) txById.set(tx.id, tx);
for (const wait of waits) {
  const tx = txById.get(wait.waiter.id);
  if (tx) (tx.waits ??= []).push(wait);
}

const length = span => span.to - span.from;
const total = spans => spans.reduce((sum, span) => sum + length(span), 0);
const longestOf = spans => spans.reduce((best, span) => (!best || length(span) > length(best) ? span : best), null);
const clamp = (x, lo, hi) => Math.max(lo, Math.min(hi, x));
const failed = tx => !['committed', 'released', 'unfinished'].includes(tx.outcome);

// search returns the first index at which test holds, given that it then goes on holding.
function search(list, test) {
  let lo = 0, hi = list.length;
  while (lo < hi) {
    const mid = (lo + hi) >>> 1;
    if (test(list[mid])) hi = mid; else lo = mid + 1;
  }
  return lo;
}

// pack puts each transaction in the first lane that is free when it begins. A
// tree over the lanes holds the earliest end beneath each node.
function pack(list) {
  const leaves = 2 ** Math.ceil(Math.log2(list.length));
  const ends = new Float64Array(2 * leaves).fill(-Infinity);
  const packed = [];
  for (const tx of list) {
    let node = 1;
    while (node < leaves) node = 2 * node + (ends[2 * node] <= tx.from ? 0 : 1);
    (packed[node - leaves] ??= []).push(tx);
    for (ends[node] = tx.to; (node >>= 1); ) ends[node] = Math.min(ends[2 * node], ends[2 * node + 1]);
  }
  return packed;
}

// groupByLabel gives lanes to the labels that take the most time, those with
// the fewest transactions first: a rare, slow one is what people look for.
function groupByLabel() {
  const time = new Map();
  for (const tx of txs) time.set(tx.label, (time.get(tx.label) ?? 0) + length(tx));
  const names = [...time.keys()].sort((a, b) => time.get(b) - time.get(a)).slice(0, MAX_GROUPS);
  const named = new Map(names.map(name => [name, { name, txs: [] }]));
  const rest = { name: 'other labels', txs: [] };
  for (const tx of txs) (named.get(tx.label) ?? rest).txs.push(tx);
  return [...[...named.values()].sort((a, b) => a.txs.length - b.txs.length), rest].filter(group => group.txs.length);
}

const groups = groupByLabel();
for (const group of groups) {
  group.lanes = pack(group.txs).map(list => ({ txs: list, y: 0, height: 0 }));
  for (const lane of group.lanes) for (const tx of lane.txs) tx.lane = lane;
}
const lanes = groups.flatMap(group => group.lanes);

// The heat map's rows divide the ranges that were waited for evenly, in key
// order. A wait on a wide range shows in every row that it reaches.
const waitedFor = [...new Set(waits.map(wait => wait.waiter.range))].sort((a, b) => a - b);
const heatRows = Array.from({ length: Math.min(waitedFor.length, MAX_HEAT_ROWS) }, (_, row) => {
  const rows = Math.min(waitedFor.length, MAX_HEAT_ROWS);
  const at = r => Math.floor((r * waitedFor.length) / rows);
  return { first: waitedFor[at(row)], last: waitedFor[at(row + 1) - 1] };
});
const heatRowOf = range => search(heatRows, row => row.first > range) - 1;
for (const wait of waits) {
  wait.firstRow = heatRowOf(wait.waiter.range);
  wait.lastRow = heatRowOf(data.reach[wait.waiter.range]);
}

function duration(ns) {
  const [size, unit] = ns >= 1e9 ? [1e9, 's'] : ns >= 1e6 ? [1e6, 'ms'] : ns >= 1e3 ? [1e3, 'µs'] : [1, 'ns'];
  return ns ? `${Number((ns / size).toPrecision(3))}\u00a0${unit}` : '0';
}

// instant formats a time with enough digits to tell it from one step later.
function instant(ns, step = 1000) {
  const [size, unit] = data.to >= 1e9 ? [1e9, 's'] : [1e6, 'ms'];
  return `${(ns / size).toFixed(clamp(Math.ceil(Math.log10(size / step) - 1e-9), 0, 9))}\u00a0${unit}`;
}

const count = n => n.toLocaleString('en');
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
const nameOf = party => (party.id ? `${party.id} ${party.label}` : 'an unknown transaction');

// What is on show: a window of time, and a transaction or a deadlock.
const state = { from: data.from, to: data.to, tx: null, caused: [], deadlock: null };

