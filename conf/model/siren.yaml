name: siren
