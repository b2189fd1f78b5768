"""OpenStack Placement behind Corbel. Placement has no paste.ini, so this swaps its authentication filter."""

from placement import auth, wsgi

import corbel_oslo

auth.filter_factory = corbel_oslo.filter_factory
application = wsgi.init_application()
