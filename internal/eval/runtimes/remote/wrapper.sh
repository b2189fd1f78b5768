# Runs a job on a cluster, and then prints one report of it, which report.go reads.
# A cluster's log may mix the two streams, or alter bytes, and the report survives both.
#
# Arguments: the folder of the job's files, the file that sets its environment, and a
# folder to write in. The line above this text sets the limits.
files=$1 exports=$2 scratch=$3

for program in base64 cat mkdir mkfifo sleep tail wc; do
	command -v "$program" >/dev/null || { echo "the image has no $program"; exit 127; }
done
# A node takes in a log line by line, and stops soon after the job ends, so the lines are few and long.
encode() { base64 -w 8192; }
encode </dev/null 2>&1 || exit
{ cd "$scratch" && mkdir work && mkfifo output.pipe log.pipe && : >output && : >log; } 2>&1 || exit
exec 2>/dev/null

(
	cd work || exit
	export HOME="$PWD" CORBEL_VALUES="$files/values"
	eval "$(cat "$exports" "$files/steps")"
) 3>steps >output.pipe 2>log.pipe &
job=$!

# The job may signal its whole process group.
trap '' TERM XFSZ

# keep BYTES NAME fills a file from its pipe, and stops the job once it holds more than BYTES.
keep() {
	ulimit -f $(($1 / 512 + 1))
	cat <"$2.pipe" >"$2" || kill -9 $job
}
keep "$max_output" output >/dev/null &
keepers=$!
keep "$max_printed" log >/dev/null &
keepers="$keepers $!"
(sleep "$seconds" && : >late && kill -9 $job) >/dev/null &
timer=$!

wait $job
status=$?
kill -9 $timer
late=false
[ -e late ] && late=true

# What the job left running may hold the pipes open.
(sleep 2 && kill -9 $keepers) >/dev/null &
timer=$!
wait $keepers
kill -9 $timer

echo "corbel-report $status $(wc -l <steps) $(wc -c <log) $late"
encode <output
echo :
tail -c "$max_log" log | encode
echo :
