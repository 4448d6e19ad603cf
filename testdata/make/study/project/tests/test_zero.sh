test "$(sh add.sh 1 0)" = 1
