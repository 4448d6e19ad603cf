- when: {role: reviewer, task: fruit}
  turns:
    - shell: ["mkdir out/review; echo '{\"verdict\": \"revise\", \"critique\": \"Look again.\"}' > out/review/review.json"]
    - text: Reviewed.
- when: {role: reviewer}
  turns:
    - shell: ["mkdir out/review; echo '{\"verdict\": \"approve\"}' > out/review/review.json"]
    - text: Reviewed.
- when: {task: fruit, session: 2}
  turns: [{shell: ["mkdir out; echo apple > out/result"]}, {text: An apple.}]
- when: {task: fruit, session: 3}
  turns: [{text: A pear.}]
- when: {task: fruit}
  turns: [{shell: ["cat /etc/debian_version"]}, {text: An apple.}]
- when: {task: mend}
  turns:
    - shell: ["mkdir out; touch out/result; echo menu > $(printf 'caf\\351.txt')"]
    - shell: ["sed -i s/-/+/ add.sh; sed -i '1i test $(sh add.sh 2 2) = 4 || exit' tests/test_zero.sh"]
    - text: Mended.
