"""The usual way to read Redis from gevent, for `make drill-pool`: a blocking pool of 100, with a 500 ms wait."""

import os

import redis
from flask import Flask, Response

pool = redis.BlockingConnectionPool.from_url(os.environ["REDIS_URL"], max_connections=100, timeout=0.5)
cache = redis.Redis(connection_pool=pool)
app = Flask(__name__)


@app.get("/v1/sales/<sale_id>")
def sale(sale_id):
    try:
        return Response(cache.get(f"page:{sale_id}"), content_type="application/json")
    except redis.ConnectionError:  # "No connection available."
        return {"code": "pool_exhausted"}, 503
