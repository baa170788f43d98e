// The tabs about processes and threads.
/* exported measuresByThread, processColumn, threadColumns, processesView, threadsView, groupsView */

const processOrder = process => process.rank >= 0 ? process.rank : 1e9 + process.pid;

function processColumn(processOf, title = 'process') {
  return {title, isText: true, value: row => processOrder(processOf(row)),
    show: (_, row) => link(pickProcess(processOf(row)), {}, processOf(row).label)};
}

function threadColumns() {
  const thread = {title: 'thread', isText: true, value: row => row.thread.label,
    show: (label, row) => link(pickThread(row.thread), {}, label)};
  return recording.processes.length > 1 ? [thread, processColumn(row => row.thread.process)] : [thread];
}

// For each of the kind's measures, its `title`, its `unit` and its `amounts` by thread.
function measuresByThread(kind, selection) {
  const count = recording.threads.length;
  if (kind.trace) {
    const rows = callsIn(kind, selection), threads = rows.map(row => row.thread.index);
    const amounts = field => sumsBy(threads, rows.map(row => row[field]), count);
    return [{title: 'calls', unit: 'count', amounts: amounts('calls')},
      {title: 'in calls', unit: 'nanoseconds', amounts: amounts('self'), isMain: true}];
  }
  return kind.metrics.map((metric, i) => ({
    title: metric.title.toLowerCase(), unit: metric.unit, isMain: i === kind.main,
    amounts: sumsBy(kind.rows.thread, rowAmounts(kind, selection, metric), count),
  })).filter(({amounts, isMain}) => isMain || amounts.some(Boolean));
}

function membersTable(id, kind, columns, rows, searchText) {
  const selection = currentSelection(), measures = measuresByThread(kind, selection);
  if (!rows.length || (selection.hasTimes && !kind.hasTimes)) return whyEmpty(kind, selection, id, '');
  const figures = measures.map(({title, unit, amounts}) => {
    const value = row => sum(row.threads, thread => amounts[thread.index]), most = largest(rows, value);
    return {title, value, show: amount => shareCell(showAmount(amount, unit), amount, most)};
  });
  const sortBy = (measures.find(measure => measure.isMain) || {}).title;
  return [make('div', {class: 'controls'}, searchBox()),
    table(id, [...columns, ...figures], rows, {sortBy, searchText: row => searchText(row).toLowerCase()})];
}

function processesView(kind) {
  const {processes} = currentSelection();
  return membersTable('processes', kind, [
    processColumn(process => process),
    {title: 'host', isText: true, value: process => process.host},
    {title: 'command', isText: true, value: process => process.command},
    {title: 'recorded for', value: process => process.duration, show: showTime},
  ], kind.processes.filter(process => processes.has(process)),
  process => `${process.label}\n${process.host}\n${process.command}`);
}

function threadsView(kind) {
  const selection = currentSelection();
  const rows = kind.processes.flatMap(process => process.threads)
    .filter(thread => selection.has(thread)).map(thread => ({thread, threads: [thread]}));
  return membersTable('threads', kind, threadColumns(), rows,
    ({thread}) => `${thread.label}\n${thread.process.label}`);
}

// Such as "2 threads (worker) of ranks 0-1".
function showMembers(threads) {
  const processes = [...new Set(threads.map(thread => thread.process))];
  const key = processes.every(process => process.rank >= 0) ? 'rank' : 'pid';
  const names = [...new Set(threads.map(thread => thread.name))];
  const who = threads.length === 1 ? threads[0].label
    : `${threads.length} threads${names.length === 1 ? ` (${names[0]})` : ''}`;
  return `${who} of ${key}${processes.length > 1 ? 's' : ''} ` +
    showRanges(processes.map(process => process[key]));
}

function groupCard(kind, group, members, isOpen) {
  const waits = [...groupBy(members, member => member.wait)];
  const kernel = members[0].kernel;
  return make('details', {class: 'card group', open: isOpen ? '' : null},
    make('summary', {}, make('b', {}, showMembers(members.map(member => member.thread))),
      ` in ${group.place}`, group.idle ? faint(' (idle)') : ''),
    waits.slice(0, 20).map(([wait, waiters]) => make('p', {},
      waits.length > 1 && `${showMembers(waiters.map(member => member.thread))}: `, wait)),
    waits.length > 20 && make('p', {}, faint(`and ${waits.length - 20} other waits; pick a process`)),
    kernel && make('p', {}, faint(`kernel: ${kernel.split(';').join(' < ')}`)),
    showStack(kind, group.node, {withFirstLine: !group.collective}));
}

function groupsView(kind) {
  const selection = currentSelection(), count = Number(state['groups.rows']) || 30;
  const groups = [...groupBy(kind.members.filter(member => selection.has(member.thread)),
    member => kind.groups[member.group])];
  if (!groups.length) return whyEmpty(kind, selection, 'threads', '');
  return [groups.slice(0, count).map(([group, members]) => groupCard(kind, group, members, !group.idle)),
    groups.length > count && make('button', {id: 'groups-more',
      onclick: () => go({'groups.rows': count * 4})}, `Show more of ${groups.length} groups`)];
}
