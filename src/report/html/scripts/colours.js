// What the colours of a flame graph mean.
/* exported colourOf, colourOfChange, legend, legendOf, CHANGE_LEGEND */

const MEANINGS = {
  'own-python': 'your Python',
  'own-native': 'your native code',
  python: 'Python packages',
  library: 'libraries',
  system: 'libc, interpreter, kernel',
  messages: 'MPI and collectives',
  jit: 'compiled at run time',
  state: 'not running',
  none: 'not a function',
};

const CHANGE_LEGEND = {
  'less-3': 'gone, or far less', 'less-1': 'less', same: 'within noise', 'more-1': 'more',
  'more-3': 'new, or far more',
};

function colourOf({name, language, own, library}) {
  if (language === 'native' && name.startsWith('[')) return 'none';
  if (language === 'python') return own ? 'own-python' : 'python';
  if (language === 'kernel') return 'system';
  if (language !== 'native') return language;
  if (own) return 'own-native';
  if (/^(libmpi|libopen-|libpmix|mca_|libuc[pstm]\.|libfabric|lib[nr]ccl|libgloo)/.test(library))
    return 'messages';
  return /^(libc[.-]|ld-|libm\.|libpthread|(lib)?python[\d.]|\[vdso)/.test(library)
    ? 'system' : 'library';
}

function colourOfChange(profile, [before, after]) {
  if (!profile.isReal([before, after])) return 'same';
  const ratio = Math.max(before, after) / Math.min(before, after);
  return `${after > before ? 'more' : 'less'}-${ratio > 4 ? 3 : ratio > 1.5 ? 2 : 1}`;
}

// `meanings` maps classes to words.
function legend(meanings) {
  return make('ul', {class: 'legend'}, Object.entries(meanings).map(
    ([colour, text]) => make('li', {}, make('i', {class: `tint-${colour}`}), text)));
}

const legendOf = used =>
  legend(Object.fromEntries(Object.entries(MEANINGS).filter(([colour]) => used.has(colour))));
