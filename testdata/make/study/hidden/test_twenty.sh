test "$(sh add.sh 20 3)" = 23
