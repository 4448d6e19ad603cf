# What the scripted model says. A trial takes the first entry that fits it, and its commands really run.
- when: {arm: careful}
  turns:
    - shell: sed -i -e '1i import statistics' -e 's/return .*/return statistics.median(values)/' stats.py
    - text: It now sorts the values, and averages the middle two of an even number.

- turns:
    - shell: sed -i 's/return values/return sorted(values)/' stats.py
    - text: It now sorts the values.
