# A replica's settings. Each key is a flag of `corbel-dataplane --help`. Secrets go in corbel-dataplane.env.
data: /var/lib/corbel-dataplane
svid: /etc/corbel/replica-svid

# It does not start until it is given the voters, and any peers in its region:
#join: [v1.example:8471, v2.example:8471, v3.example:8471]

# To serve other machines:
#internal-listen: 0.0.0.0:8471
