#!/bin/sh
# Fills corpus/ from the fixtures. Needs zstd, and the path of a built tracewind for the native seeds.
set -eu
tracewind=$(realpath "$1")
cd "$(dirname "$0")"
from=../fixtures
for target in chakra dumpi gasnet goal kineto native otf2 recorder simgrid vef; do mkdir -p "corpus/$target"; done

join() {
    for file; do
        cat "$file"
        printf '\n=next=\n'
    done
}

join $from/chakra/job.0.et $from/chakra/job.1.et $from/chakra/job.json >corpus/chakra/job
for rank in 0 1 2 3; do
    tar --zstd -xOf $from/kineto/gloo.tar.zst "rank$rank.json" | join -
done >corpus/kineto/gloo
cp $from/vef/* corpus/vef
cp $from/goal/* corpus/goal
cat $from/simgrid/calls-4/trace_files/* >corpus/simgrid/calls
join $from/dumpi/calls-4/*.bin >corpus/dumpi/calls
for run in calls waits; do join "$from/recorder/$run-4"/*.log >"corpus/recorder/$run"; done
otf2=$from/otf2/calls/traces
join $otf2.otf2 $otf2.def $otf2/*.evt $otf2/*.def >corpus/otf2/calls
for archive in $from/gasnet/*.tar.zst; do
    # Most lines are of no consequence, and would only slow the search.
    tar --zstd -xOf "$archive" | grep -aE '\([GPSBWRU]\)|\(D\) COLL|Program|nodes\(|JobSize|run time' |
        sed 's/\[[^]]*\] //' >"corpus/gasnet/$(basename "$archive" .tar.zst)"
done
rm -f corpus/native/otf2 corpus/native/goal
"$tracewind" convert $otf2.otf2 corpus/native/otf2
"$tracewind" convert $from/goal/irequires-overlap.goal corpus/native/goal
