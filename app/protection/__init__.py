"""What keeps the service standing: limiter, breaker, pool, shedding, hot cache."""
