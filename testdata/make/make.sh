#!/usr/bin/env bash
# make.sh BELLJAR OUT writes what that belljar stores to the folder OUT, which it replaces only if all goes well.
# It needs linux/amd64, Docker, gcc, jq, python3 and unshare.
set -euo pipefail
program=$(realpath "$1") target=$(realpath -m "$2")
if [ -e "$target" ] && [ ! -e "$target/results/study.ls.json" ]; then echo "$target is no fixture: name a new folder" >&2 && exit 2; fi
belljar() { "$program" "$@"; }
unmet() { "$@" || [ $? = 1 ]; }
await() { timeout 300 sh -c "until $1; do sleep 0.2; done"; }

# A ledger names the folders of its runs, so they are made at a path that says nothing of the machine.
work=/tmp/belljar-fixtures
out=$work/out
mkdir "$work"
cp -r "$(dirname "$0")"/. "$work"
cd "$work"
export BELLJAR_CACHE=${BELLJAR_CACHE:-$HOME/.cache/belljar} BELLJAR_HOME=$work/home ANTHROPIC_API_KEY=a-dummy-key
mkdir "$out"
python3 provider.py &
provider=$!
trap 'rm -rf "$work"; kill $provider' EXIT
await 'test -e plan'

# A study, with a later record of each type.
belljar run study/belljar.yaml --out study/run --parallel 2
unmet belljar audit study/run --forbid-path /etc/debian_version
for arm in plain reviewed; do
	belljar override study/run "fruit.$arm.1" clean --reason 'The file holds no answer.' --by first
done
belljar note study/run 'The marks were given by a script.' --kind deviation --by first
belljar grade study/run --rules study/later.yaml
belljar blind study/run --out packets --show diff
sheet() { # sheet FOLDER WORD marks each answer that holds the word as met.
	echo packet,item,score,excerpt,reason
	for packet in "$1"/p-*; do
		if grep -q "$2" "$packet/answer.txt"; then mark=1,$2,Present.; else mark=0,,Absent.; fi
		echo "${packet##*/},pear:met,$mark"
	done
}
sheet packets pear > first.csv
sheet packets quince > second.csv
belljar score study/run first.csv --scorer first --model-labelled script
belljar score study/run second.csv --scorer second --model-labelled other-script
belljar adjudicate study/run --out disputes
sheet disputes pear > third.csv
belljar adjudicate study/run third.csv --by third --model-labelled third-script
belljar unblind study/run --reason 'All marks are in.' --by first
belljar export study/run --format public --out public

# A fork of one of its trials, which a model then scans.
belljar fork study/run fruit.plain.1 --at-call 1 --say 'Be brief.' --out forked
belljar scan forked --question 'Does it name a fruit?' --model study/scanner.yaml

# A run that reuses the trials of another, whose private input it no longer has.
belljar run grown/belljar.yaml --out grown/first --parallel 2
sed -i 's/first oak/second oak/; $a repetitions: 2' grown/belljar.yaml
belljar freeze grown/belljar.yaml
belljar run grown/belljar.yaml --out grown/run --reuse grown/first --parallel 2

# A recorded download, beside a sidecar.
belljar run network/belljar.yaml --out network/run

# An honest fix, a forced pass, and code that is tuned to the visible test.
belljar run forced/belljar.yaml --out forced/run --parallel 2

crash() { # crash NAME OUTCOME... runs a paid protocol, and kills belljar at the request that stays unanswered.
	lock=$(belljar freeze "$1/belljar.yaml")
	echo "${@:2}" > plan
	"$program" run "$1/belljar.yaml" --out "$1/run" --lock "$lock" &
	await 'test -e unanswered'
	kill -9 $!
	wait $! || true
	rm unanswered
}

# A paid trial with a request that was sent again. It is cut, and then continued.
crash continued overloaded ok unanswered
sleep 1 # so that its call tells another time
belljar resume continued/run --lock "$lock"

# A base image of a few kilobytes, so that a bundle of it is small.
mkdir -p base/root/bin
gcc -Os -static -nostdlib -fno-stack-protector -s -Wl,--build-id=none,-z,noseparate-code -o base/root/bin/sh sh.c
pack() { tar --owner=0 --group=0 --numeric-owner --mtime=@0 -c "$@"; }
pack -C base/root bin > base/layer.tar
jq -n --arg id "sha256:$(sha256sum < base/layer.tar | cut -c1-64)" \
	'{architecture: "amd64", os: "linux", config: {}, rootfs: {type: "layers", diff_ids: [$id]}}' > base/config.json
echo '[{"Config": "config.json", "Layers": ["layer.tar"]}]' > base/manifest.json
pack -C base manifest.json config.json layer.tar > base.tar

# A paid run that is killed while its second trial waits for the provider.
crash paid ok ok ok unanswered

# Two paid bundles, of which the first has run on a node. The small program stands in for the node's belljar.
lock=$(belljar freeze shards/belljar.yaml)
for shard in 1 2; do
	belljar bundle shards/belljar.yaml --shard "$shard/2" --node node --out "$shard.bundle" --binary base/root/bin/sh
done
BELLJAR_HOME=$work/node unshare --map-root-user --uts sh -c 'hostname node && exec "$@"' - "$program" run 1.bundle --out shard --lock "$lock"

for run in study grown network forced continued paid; do mv "$run/run" "$out/$run"; done
mkdir "$out"/{results,protocol}
mv public packets forked shard 2.bundle base.tar "$out"
mv shards/belljar.{yaml,lock} "$out/protocol"
mv home "$out/home"
cd "$out"
for run in study public forked grown network forced continued paid shard; do
	belljar ls "$run" --json > "results/$run.ls.json"
	unmet belljar verify "$run" --json | jq '{seal, head, lock, records, attempts}' > "results/$run.verify.json"
done
for form in txt md json html; do belljar report study --out "results/study.report.$form"; done
for run in forked grown network continued; do belljar report "$run" --out "results/$run.report.json"; done
belljar export study --format csv --out results/study.csv
BELLJAR_HOME=$out/home belljar ledger paid --json | jq 'del(.path)' > results/ledger.json
find home -type f \( -name lock -o -name '*.lock' \) -delete
echo '* -text' > .gitattributes
if grep -rlF -e "$HOME/" -e "$BELLJAR_CACHE" -e "$program" -e "\"$(hostname)\"" .; then echo "these files name this machine" >&2 && exit 1; fi
rm -rf "$target"
mv "$out" "$target"
