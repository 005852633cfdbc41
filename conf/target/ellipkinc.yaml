name: ellipkinc
