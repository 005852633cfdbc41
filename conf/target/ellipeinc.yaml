name: ellipeinc
