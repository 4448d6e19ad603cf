#!/bin/sh
if [ -d /app/logs/2025 ] && [ -d /app/logs/2026 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
