name: line
