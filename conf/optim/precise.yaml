name: precise
