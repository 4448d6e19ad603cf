# belljar and its viewer, in containers. Trials run beside them, on the same Docker engine.
#
#   export STUDY=$PWD/my-study
#   docker compose -f compose/workstation.yaml run --rm belljar run belljar.yaml --out run
#   docker compose -f compose/workstation.yaml up
#
# The viewer prints its address, with the token that it needs.
#
#   STUDY               the study's folder, as an absolute path
#   RUN                 the run that the viewer shows
#   LISTEN              the viewer's address
#   BELLJAR_VIEW_TOKEN  the viewer's token. Without it, each start makes a new one, which `logs viewer` shows
#   STATE               the folder of ledgers and caches. A belljar outside the containers shares it only if BELLJAR_HOME names it
#   DOCKER_SOCKET       the engine that runs the trials
#   BELLJAR_IMAGE       the image that `make image` built
services:
  belljar:
    image: ${BELLJAR_IMAGE:-belljar-cli}
    build: &build
      context: ..
      args:
        BASE: ${BASE:-buildpack-deps:bookworm-scm}
        BINARY: ${BINARY:-bin/belljar}
    profiles: [command]
    working_dir: ${STUDY:?set STUDY to the absolute path of a study's folder}
    # The host's network reaches a model server on its loopback. Its process ids
    # let belljar tell which containers were left by one that died.
    network_mode: host
    pid: host
    environment: [ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, HTTPS_PROXY, NO_PROXY]
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - ${STATE:-/var/lib/belljar}:/var/lib/belljar
      - ${STUDY}:${STUDY}

  # The viewer shows what subjects wrote, so it gets no engine, no key and nothing that it could change.
  viewer:
    image: ${BELLJAR_IMAGE:-belljar-cli}
    build: *build
    command: [view, "${RUN:-run}", "--listen=${LISTEN:-127.0.0.1:7878}"]
    working_dir: ${STUDY}
    network_mode: host
    environment: [BELLJAR_VIEW_TOKEN]
    read_only: true
    cap_drop: [ALL]
    cap_add: [DAC_READ_SEARCH]
    security_opt: [no-new-privileges]
    volumes:
      - ${STUDY}:${STUDY}:ro
