name: table
