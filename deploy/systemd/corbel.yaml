# A voter's settings. Each key is a flag of `corbel serve --help`. Secrets go in corbel.env.
data: /var/lib/corbel

# As it stands, the voter founds a cluster and serves this machine alone. To serve others:
#internal-listen: 0.0.0.0:8471
#advertise: v1.example:8471
#public-url: https://corbel.example

# To join a cluster instead, set these before the first start:
#svid: /etc/corbel/voter-svid
#join: [v1.example:8471]
