#!/bin/sh
mkdir -p /app/logs/2025 /app/logs/2026
