"""The files of a policy folder that is fitted to a cluster and to what runs in it."""
