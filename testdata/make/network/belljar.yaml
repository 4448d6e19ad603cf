version: 1
name: network
network:
  record: [files.example]
  open: [files.example]
  mirrors: {files.example: "http://127.0.0.1:29431"}
services:
  log: {image: {}, command: [sh, -c, 'echo started; exec sleep 600'], ready: {command: ["true"]}}
env:
  FETCH: >-
    exec 3<> /dev/tcp/127.0.0.1/18089;
    printf 'GET http://files.example/fruit HTTP/1.0\r\nHost: files.example\r\n\r\n' >&3;
    tail -n 1 <&3
public_env: [FETCH]
client: {command: [bash, -c, 'eval "$FETCH" | tee fruit']}
tasks:
  fetch:
    prompt: {text: Fetch the fruit.}
    solution: {command: [bash, -c, 'eval "$FETCH" > fruit']}
checks: {fetched: {command: [grep, -q, quince, /work/fruit], score: exit}}
grade: {fetched: {check: fetched}}
