#!/bin/sh
touch /app/token
chmod 600 /app/token
