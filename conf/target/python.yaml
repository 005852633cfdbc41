name: python
