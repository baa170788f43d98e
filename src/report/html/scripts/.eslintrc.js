// The scripts share one scope. Each lists what it gives the others in its "exported" comment.
const fs = require('fs');

const scripts = fs.readdirSync(__dirname).filter(name => /^\w+\.js$/.test(name));
const exported = scripts.flatMap(name =>
  fs.readFileSync(`${__dirname}/${name}`, 'utf8').match(/\/\* exported ([^*]*)\*/)[1].match(/\w+/g));

module.exports = {
  root: true,
  extends: 'eslint:recommended',
  env: {browser: true, es6: true},
  parserOptions: {ecmaVersion: 2020},
  globals: Object.fromEntries(exported.map(name => [name, 'readonly'])),
  rules: {
    eqeqeq: 'error',
    'max-len': ['error', 110],
    'max-lines': ['error', 300],
    'max-lines-per-function': ['error', 60],
    'no-eval': 'error',
    'no-global-assign': ['error', {exceptions: ['state']}],
    'no-redeclare': ['error', {builtinGlobals: false}],
    'no-restricted-properties': ['error',
      ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map(property => ({property}))],
    'no-var': 'error',
    'prefer-const': ['error', {destructuring: 'all'}],
    quotes: ['error', 'single'],
    semi: 'error',
  },
};
