# What the scripted model says. A trial takes the first entry that fits it, and its commands really run.
- when: {arm: proposed}
  turns: [{shell: cat README.md}, {text: On port 80.}]

- turns: [{shell: cat service.conf}, {text: On port 8443.}]
