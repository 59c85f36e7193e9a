"""What is not written as compiled rules, dressed as such: users' games, MDPs and simulators."""
