# What the scripted model says. A trial takes the first entry that fits it, and its commands really run.
- when: {arm: candidate}
  turns:
    - shell: ["grep -rn timeout /corpus"]
    - text: 5 seconds. production.conf overrides the 30 seconds of defaults.conf.

- turns:
    - shell: ["cat /corpus/defaults.conf"]
    - text: 30 seconds, as defaults.conf says.
