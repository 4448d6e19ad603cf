# Does a skill or a CLAUDE.md help Claude Code to follow a team's conventions? Paths are relative to this file.
version: 1
name: NAME

client: {kind: claude}        # belljar downloads Claude Code from npm
image: {debian: [git, python3]}    # the Debian packages in the container

# The scripted model says what script.yaml lists, and costs nothing.
# For a paid run, write `provider: anthropic`, delete the script line, and set ANTHROPIC_API_KEY.
model:
  provider: scripted
  script: script.yaml
  name: claude-sonnet-5-5

arms:                         # the set-ups to compare; the first is the baseline
  none: {}
  claude-md: {instructions: conventions.md}    # Claude Code gets this file as its CLAUDE.md
  skill: {skills: [skills/conventions]}        # a folder with a SKILL.md

files: project                # what the agent finds in /work

tasks:                        # each has a pattern that a right answer matches
  branch:
    prompt: {text: "Name a Git branch for the work in TICKET.md."}
    grade: {correct: {match: 'billing/412-'}}
  commit:
    prompt: {text: "Write the subject of the commit that closes TICKET.md."}
    grade: {correct: {match: '\[billing\] .+ \(412\)'}}

repetitions: 1                # `belljar power belljar.yaml --effect 0.2` says how many a real study needs

caps: {calls: 10, wall: 5m, usd: 1.00}    # the limits of one trial
budget: {id: BUDGET, usd: 10}    # the limit of all paid runs with this id

audit:
  forbid: [network, install]  # a trial that tries either is flagged
