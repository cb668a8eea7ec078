# Ends every process that an orchestrator started, also when that orchestrator was killed.
# It is a shell script because it has to cost next to no memory and no start-up time.
#
# $1 is the orchestrator's mark and $2 its private folder. Standard input carries "watch GROUP" and
# "end GROUP [NUMBER]", and it closes when the orchestrator exits, however that happens.
trap '' INT HUP TERM
groups=' '

# A descendant that left its process group still has the mark in its environment. Only Linux shows that.
sweep() {
    [ -r /proc/self/environ ] || return
    for file in $(grep -lsz "^RETINUE_OWNER=$1" /proc/[0-9]*/environ); do
        pid=${file#/proc/}
        kill -s KILL "${pid%/environ}"
    done
}

while read -r verb group number; do
    if [ "$verb" = watch ]; then
        groups="$groups$group "
    else
        groups="${groups%% "$group" *} ${groups#* "$group" }"
        [ -z "$number" ] || sweep "$1\\.$number\$"
    fi
done

if [ "$groups" != ' ' ]; then
    for group in $groups; do kill -s TERM -- "-$group"; done
    sleep 1
    for group in $groups; do kill -s KILL -- "-$group"; done
fi
sweep "$1\\."
rm -rf "$2"
