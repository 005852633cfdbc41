name: compositional
