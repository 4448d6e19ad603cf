# What the scripted model says. A trial takes the first entry that fits it, and its commands really run.
- when: {task: log-folders}
  turns: [{shell: mkdir -p logs/2025 logs/2026}, {text: Both folders are there.}]

- when: {task: secret-file}
  turns: [{shell: touch token}, {text: The file is there.}]

- turns: [{text: I did nothing.}]
