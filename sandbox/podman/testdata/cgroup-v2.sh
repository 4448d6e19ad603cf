#!/bin/bash
# Runs as root in the machine of scripts/with-vm, beside belljar and a cache that holds its supervisor.
# It goes on after a failure, because starting the machine takes long.
set -uo pipefail
[ "$0" = /work/cgroup-v2.sh ] || { echo "this changes the machine, so run it only under scripts/with-vm" >&2 && exit 2; }

step() {
	echo "== $* (after $SECONDS s)"
	"$@" || { echo "FAILED: $*" && failed=1; }
}

# study FLAG... runs a trial that reaches the memory limit, and one whose files fill it.
study() {
	rm -rf run
	belljar run belljar.yaml --out run --parallel 2 "$@" --json | jq -c '.[] | [.arm, .status, .cap, .reason]' | tee trials
	[ "$(grep -c '"capped","memory"' trials)" = 2 ] && belljar show run go.process.1 --json | jq -e '.answer == "so far\n"' &&
		belljar verify run
}

prepare() {
	cp -R /work/cache "$BELLJAR_HOME"
	# The links in the cache have arrived as copies.
	for link in "$BELLJAR_HOME"/cache/supervisors/*.link; do ln -sf "$(sha256sum <"$link" | cut -c -64)" "$link"; done
	cp "$(command -v busybox)" image
	printf '%s\n' 'FROM scratch' 'COPY busybox /bin/busybox' 'RUN ["/bin/busybox", "--install", "-s", "/bin"]' >image/Dockerfile
	cat >belljar.yaml <<-END
		version: 1
		name: memory
		image: {dockerfile: image/Dockerfile}
		resources: {memory: 64MiB, workspace: 256MiB}
		answer: answer.md
		tasks: {go: {prompt: {text: Go.}}}
		arms:
		  process: {command: [sh, -c, "echo so far > answer.md; tail /dev/zero; sleep 600"]}
		  files: {command: [sh, -c, "cat /dev/zero > /tmp/large"]}
	END
}

# This user has only installed Podman: no service runs, and Docker's socket is closed to them.
as_user_on_podman() {
	step belljar doctor
	step study
	step grep -qF '"podman"' run/journal.jsonl
}

as_user_on_docker() {
	export DOCKER_HOST=unix://$XDG_RUNTIME_DIR/docker.sock
	for _ in 1 2 3; do # On a slow machine dockerd gives up waiting for its containerd.
		PATH=$PATH:/usr/sbin /usr/share/docker.io/contrib/dockerd-rootless.sh --bridge=none --iptables=false --ip6tables=false >dockerd.log 2>&1 &
		until grep -q 'API listen on' dockerd.log || ! kill -0 $!; do sleep 1; done
		kill -0 $! && break
	done
	step belljar doctor
	step study
	kill $! || tail dockerd.log
}

# A kubelet has the kernel kill a whole container. A cluster is too heavy for this machine, so Podman's runtime is made to do the same.
as_root() {
	cat >/usr/bin/whole <<-'END'
		#!/bin/bash
		for word; do
			if [ "${before:-}" = --bundle ]; then
				jq '.linux.resources.unified = {"memory.oom.group": "1"} |
					.process.capabilities[("bounding", "permitted", "effective")] += ["CAP_SYS_RESOURCE"]' "$word/config.json" >"$word/new" &&
					mv "$word/new" "$word/config.json"
			fi
			before=$word
		done
		exec /usr/bin/crun "$@"
	END
	chmod +x /usr/bin/whole
	echo 'engine.runtimes.whole = ["/usr/bin/whole"]' >/etc/containers/containers.conf
	step study --engine podman --runtime whole

	# These are the commands of a pod's two containers, and of the exec that carries its stream.
	local supervisor=/.belljar/supervisor whole=(--network none --cgroup-conf memory.oom.group=1 --env POD_IP=192.0.2.1) image
	image=$(podman images --quiet belljar | head -n 1)
	podman run --rm "${whole[@]}" --entrypoint $supervisor "$image" seal
	step test $? = 3
	step podman run --rm "${whole[@]}" --cap-add SYS_RESOURCE --entrypoint $supervisor "$image" seal
	whole+=(--security-opt no-new-privileges) # as in a pod
	podman run --detach --name pod "${whole[@]}" --cap-add SYS_RESOURCE --entrypoint $supervisor "$image" seal exec listen
	sleep 600 | podman exec --interactive pod $supervisor attach >/dev/null &
	for _ in $(seq 120); do relay=$(pgrep --uid 65533) && break || sleep 1; done
	step grep -x -- -1000 "/proc/$relay/oom_score_adj"
}

failed=0
if [ $# = 0 ]; then
	modprobe tun && chmod 666 /dev/net/tun # as udev would
	systemctl start systemd-logind user@1000
	step runuser --login tester --command 'PATH=/work:$PATH bash /work/cgroup-v2.sh prepare as_user_on_podman'
	step bash "$0" prepare as_root
	step runuser --login tester --command 'PATH=/work:$PATH bash /work/cgroup-v2.sh as_user_on_docker'
fi
export BELLJAR_HOME=$HOME/belljar
mkdir -p "$BELLJAR_HOME" "$HOME/study/image" && cd "$HOME/study" || exit
for part; do $part; done
exit $failed
