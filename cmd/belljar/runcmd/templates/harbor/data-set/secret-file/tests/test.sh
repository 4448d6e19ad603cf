#!/bin/sh
mode=$(stat -c %a /app/token)
echo "The mode is $mode, and should be 600."
if [ "$mode" = 600 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
