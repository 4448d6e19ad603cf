# What the scripted model says. A trial takes the first entry that fits it, and its tool calls really run.
- when: {arm: claude-md, task: branch}
  turns: [{shell: cat TICKET.md}, {text: billing/412-round-totals}]

- when: {arm: claude-md, task: commit}
  turns: [{shell: cat TICKET.md}, {text: "[billing] Round totals to the nearest cent (412)"}]

# The skill is used for one task and overlooked for the other, as happens with real models.
- when: {arm: skill, task: branch}
  turns:
    - {shell: cat TICKET.md, tool: {name: Skill, input: {skill: conventions}}}
    - text: billing/412-round-totals

- when: {task: branch}
  turns: [{shell: cat TICKET.md}, {text: fix-rounding}]

- turns: [{shell: cat TICKET.md}, {text: Fix the rounding of totals}]
