// Which processes, threads and slots of time a view is about. The keys are perch report's options.
/* exported NO_SELECTION, Part, currentSelection, baseSelection, pickProcess, pickThread,
   secondsAt, whyEmpty */

const NO_SELECTION = {rank: '', pid: '', host: '', thread: '', from: '', to: ''};

function inRanges(text, number) {
  return !text || text.split(',').some(range => {
    const [first, last = first] = range.split('-').map(Number);
    return number >= first && number <= last;
  });
}

const secondsAt = slot => String(slot * recording.slot / 1e9);

function slotAt(seconds, otherwise) {
  const slot = Math.round(parseFloat(seconds) * 1e9 / recording.slot);
  return Number.isNaN(slot) ? otherwise : Math.min(Math.max(slot, 0), recording.slotCount);
}

class Part {
  constructor(values, source = recording) {
    for (const key of Object.keys(NO_SELECTION)) this[key] = values[key] || '';
    this.source = source;
    this.key = String(new URLSearchParams(
      Object.keys(NO_SELECTION).filter(key => this[key]).map(key => [key, this[key]])));
    this.firstSlot = slotAt(this.from, 0);
    this.endSlot = slotAt(this.to, source.slotCount);
    this.hasTimes = this.firstSlot > 0 || this.endSlot < source.slotCount;
    this.processes = new Set(source.processes.filter(process => inRanges(this.rank, process.rank) &&
      inRanges(this.pid, process.pid) && (!this.host || this.host === process.host)));
    this.threads = Uint8Array.from(source.threads, thread => this.processes.has(thread.process) &&
      (!this.thread || this.thread === thread.name || this.thread === String(thread.tid)));
    this.hasAllThreads = !this.threads.includes(0);
  }

  has(thread) {
    return this.threads[thread.index] === 1;
  }

  hasTime(time) {
    return !this.hasTimes ||
      (time >= this.firstSlot * this.source.slot && time < this.endSlot * this.source.slot);
  }

  // For how long a kind's processes were recorded within it, all added up.
  processSeconds(kind) {
    const from = this.firstSlot * this.source.slot, to = this.endSlot * this.source.slot;
    const counts = process => this.processes.has(process) &&
      (!this.thread || process.threads.some(thread => this.has(thread)));
    return sum(kind.processes.filter(counts), ({start, duration}) =>
      Math.max(Math.min(start + duration, to) - Math.max(start, from), 0)) / 1e9;
  }

  toString() {
    const parts = ['rank', 'pid', 'host', 'thread'].filter(key => this[key])
      .map(key => `${key} ${this[key]}`);
    if (this.hasTimes) parts.push(`${secondsAt(this.firstSlot)} s to ${secondsAt(this.endSlot)} s`);
    return parts.join(', ') || 'the whole recording';
  }
}

function selectionOf(values) {
  const key = JSON.stringify(Object.keys(NO_SELECTION).map(name => values[name] || ''));
  return memo(Part, key, () => new Part(values));
}

const currentSelection = () => selectionOf(earlier ? {} : state);

// The one that the current selection is compared with, or null.
function baseSelection() {
  if (!state.base || earlier) return null;
  return selectionOf(Object.fromEntries(new URLSearchParams(state.base)));
}

// A rank's children have its rank too, and then only the pid tells them apart.
function pickProcess(process) {
  const byRank = memo(recording, 'ranks', () => groupBy(recording.processes, ({rank}) => rank));
  const isAlone = process.rank >= 0 && byRank.get(process.rank).every(
    other => other.pid === process.pid && other.host === process.host);
  const changes = {rank: '', pid: '', host: '', thread: ''};
  if (isAlone) return {...changes, rank: String(process.rank)};
  return {...changes, pid: String(process.pid), host: recording.hasManyHosts ? process.host : ''};
}

const pickThread = thread => ({...pickProcess(thread.process), thread: String(thread.tid)});

// `reason` is for a recording that has nothing, whatever is selected.
function whyEmpty(kind, selection, what, reason) {
  if (!selection.key) return empty(`There are no ${what}. ${reason}`);
  const clear = link(NO_SELECTION, {}, 'Show everything');
  if (selection.hasTimes && !kind.hasTimes)
    return empty(`This ${kind.name} recording has no times, so a stretch of time selects nothing. `,
      kind.trace && 'Trace again with --timeline. ', clear);
  return empty(`There are no ${what} in ${selection}. `, clear);
}
