"""Redis, MySQL and RabbitMQ. Drivers and their errors stay in here."""
