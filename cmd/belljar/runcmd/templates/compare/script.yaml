# What the scripted model says. A trial takes the first entry that fits it, and its tool calls really run.
- when: {task: errors}
  turns: [{shell: "grep -c ' 5..$' access.log"}, {text: "Server errors: 2"}]

- when: {arm: haiku}
  turns: [{shell: wc -l access.log}, {text: "Users: 5"}]

- turns: [{shell: "cut -d' ' -f1 access.log | sort -u"}, {text: "Users: 3"}]
