"""The default agent: a pool of policies, each staked by what it has compounded after costs."""
