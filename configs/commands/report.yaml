# `repro report [DIRECTORY ...]`: compare the runs in the directories (default: runs/) in a page, figures and tables.
# `label.PATTERN=TEXT` renames the curve of matching directories, a game or the metric. Curves follow their labels' order.
out: null # default: runs/report
metric: null # a column of progress.csv, such as rooms or loss/entropy_nats; default: the score
statistic: mean # of the seeds, in the curves: mean or iqm (interquartile mean)
smoothing: 0 # the window of the curves' moving average, in frames
group_by: null # such as [bonus,learner]: pool the runs that agree on these settings; default: pool only seeds
normalize: true # human-normalize scores across games; false aggregates raw values, of any game and metric
released: true # also show the results in checkpoints/
published: true # also plot the papers' results
seed: 0 # of the bootstrap
