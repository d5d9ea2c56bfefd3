"""What `vecadd grade` is made of: finding answers, and marking each."""
