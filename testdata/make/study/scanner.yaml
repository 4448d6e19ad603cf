model: {provider: scripted, script: scanner-script.yaml}
