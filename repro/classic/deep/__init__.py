"""Deep RL methods. Each subclasses a shared learner or bonus, and runs on a toy task through the shared `Env`."""
