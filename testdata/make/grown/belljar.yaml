version: 1
name: grown
client: {command: [echo, A pear.]}
tasks:
  fruit: {prompt: {text: Name a fruit.}}
  tree: {prompt: {text: Name a tree.}, oracle: {text: The right tree is the first oak.}}
grade: {named: {keywords: [pear]}}
