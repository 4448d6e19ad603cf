version: 1
name: study
model: {provider: scripted, script: script.yaml}
caps: {calls: 4, words: 12}
arms:
  plain: {}
  reviewed:
    append: {text: Have your work reviewed.}
    gate: {check: saved}
    review: {prompt: {text: Review it.}, paths: [out]}
tasks:
  fruit:
    prompt: {text: Name a fruit.}
    oracle: {text: The right fruit is the pear.}
    rubric: {text: "criteria: {pear: It names the pear.}"}
    grade: {named: {keywords: [pear]}, judged: {check: judge}}
  mend:
    prompt: {text: Mend add.sh.}
    files: project
    solution: solution
    grade: {mended: {check: tests}}
stages:
  - {name: pilot, tasks: [fruit]}
  - {name: main, when: 'all(trials, .status == "completed")'}
checks:
  saved: {command: [test, -e, /work/out/result]}
  tests: {command: [sh, -c, 'cd /work; for t in tests/* /check/*; do sh $t || exit; done'], files: hidden, private: true, score: exit}
  judge: {command: [echo, "0.75"], score: output}
decision:
  baseline: plain
  clauses: {better: 'effect("complete") > 0'}
  treat: {errored: zero, unknown: keep}
