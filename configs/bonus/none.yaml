bonus: null
