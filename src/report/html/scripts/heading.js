// The top of the page: the program, the findings, and all that a reader should know is missing.
/* exported firstKind, heading, findings, notes */

const OPEN_NOTES = 2;

// The commonest command, which in a job is that of its ranks and not of their launcher.
function programName() {
  const commands = [...groupBy(recording.processes, process => process.command).values()]
    .sort((a, b) => b.length - a.length);
  return commands.length ? commands[0][0].command.replace(/^\S*\//, '') : 'An empty recording';
}

function describeRecording(source, title) {
  const {processes, kinds} = source, [first] = processes;
  const count = new Set(processes.map(process => process.label)).size;
  const hosts = new Set(processes.map(process => process.host)).size;
  return first && make('p', {class: 'faint'}, title && make('b', {}, `${title}: ${source.name} · `), [
    `${count === 1 ? first.label : plural(count, 'process', 'processes')} on ` +
      (hosts === 1 ? first.host : plural(hosts, 'host')),
    new Date(source.startMilliseconds).toLocaleString(),
    showTime(largest(processes, process => process.duration)),
    ...kinds.map(kind => `${kind.name}${kind.method}${kind.force && `; ${kind.force}`}`)].join(' · '));
}

function heading() {
  document.title = `${programName().slice(0, 80)} – perch`;
  return make('header', {}, make('h1', {title: programName()}, programName()),
    earlier ? [describeRecording(earlier, 'Before'), describeRecording(recording, 'After')]
      : describeRecording(recording));
}

// The findings come from the states of threads, so a page opens with those.
const firstKind = kinds => kinds.find(kind => kind.metrics.some(metric => metric.state)) || kinds[0];

// The view that shows what a finding rests on.
function evidenceOf(finding) {
  const blank = Object.fromEntries(Object.keys(state).map(key => [key, '']));
  const kindNamed = name => recording.kinds.find(kind => kind.name === name);
  const kind = (finding.kind === 'spread' && recording.kinds.find(found => found.trace)) ||
    (finding.kind === 'memory' && kindNamed('heap')) || firstKind(recording.kinds);
  const id = kind.nodes.function.find(found => functions[found].name === finding.function);
  const view = {...blank, kind: kind.name};
  for (const [, key, value] of finding.selection.matchAll(/--(rank|pid|thread) (\S+)/g)) view[key] = value;
  if (finding.kind === 'spread') return {...view, tab: 'spread', search: finding.function};
  if (finding.kind === 'memory' && kind.name !== 'heap') return {...view, tab: 'curves'};
  if (finding.kind === 'cpu') view.metric = 'running';
  return id ? {...view, tab: 'flame', graph: 'around', function: id} : {...view, tab: 'threads'};
}

function findings() {
  const items = recording.findings.map(finding => make('li', {},
    make('b', {}, finding.summary), ` ${finding.evidence} `,
    link(evidenceOf(finding), {class: 'evidence'}, 'Show the evidence')));
  const hasDiagnosis = recording.findings.some(finding => finding.kind === 'deadlock');
  for (const kind of hasDiagnosis ? [] : recording.kinds.filter(found => found.deadlocks))
    items.unshift(make('li', {}, make('pre', {}, kind.deadlocks.trim()), link(
      {...NO_SELECTION, kind: kind.name, tab: kind.groups ? 'groups' : 'waits'},
      {class: 'evidence'}, 'Show the evidence')));
  if (items.length) return make('ol', {id: 'findings', 'aria-label': 'Findings'}, items);
  return recording.overview && make('p', {id: 'findings'}, `Nothing stands out. ${recording.overview}`);
}

function notes() {
  const sources = earlier ? [earlier, recording] : [recording];
  const from = source => earlier ? `${source === earlier ? 'before' : 'after'}: ` : '';
  const all = sources.flatMap(source => source.notes.map(({process, text}) =>
    make('p', {class: 'note'}, `Note: ${from(source)}${process && `${process}: `}${text}`)));
  const thinnings = sources.flatMap(source => source.thinnings.map(text => from(source) + text));
  return make('div', {id: 'notes'}, all.splice(0, OPEN_NOTES),
    all.length > 0 && make('details', {}, make('summary', {}, plural(all.length, 'more note')), all),
    thinnings.length > 0 && make('p', {class: 'note', id: 'thinned'},
      make('b', {}, 'Thinned to keep this page small. '), thinnings.join(' '),
      ' For more, make a page of one part, with perch report --rank or --from and --to.'));
}
