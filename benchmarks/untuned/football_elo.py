"""Forecast log-loss of Elo ratings with draws, goal margins and a summer pull to the mean."""

import math

import numpy as np

KIND = "loops"


def inputs(scale=1):
    rng = np.random.default_rng(0)
    teams, seasons, rounds = 92, max(1, round(40 * scale)), 46
    strength = 0.25 * rng.standard_normal(teams)
    # Indexed by season, round, match and side (home, away). A team plays once in each round.
    fixtures = np.array([rng.permutation(teams) for _ in range(seasons * rounds)])
    fixtures = fixtures.reshape(seasons, rounds, teams // 2, 2)
    edge = strength[fixtures[..., 0]] - strength[fixtures[..., 1]]
    goals = rng.poisson(np.exp(np.stack([0.35 + edge, 0.1 - edge], axis=-1)))
    settings = np.array([0.06, 0.3, 0.75, 0.6, 0.9])
    return (settings, 2.0 * strength + 0.2 * rng.standard_normal(teams)), fixtures, goals


def objective(params, fixtures, goals):
    settings, initial = params
    k_factor, home_advantage, draw_weight, margin_power, carry_over = settings
    seasons, rounds, matches, _ = fixtures.shape
    rating = initial.copy()
    loss = 0.0
    for season in range(seasons):
        for week in range(rounds):
            for match in range(matches):
                home, away = fixtures[season, week, match]
                margin = goals[season, week, match, 0] - goals[season, week, match, 1]
                odds = math.exp(0.5 * (rating[home] + home_advantage - rating[away]))
                norm = odds + draw_weight + 1.0 / odds  # Davidson's model of ties.
                if margin > 0:
                    score, chance = 1.0, odds / norm
                elif margin < 0:
                    score, chance = 0.0, 1.0 / (odds * norm)
                else:
                    score, chance = 0.5, draw_weight / norm
                loss -= math.log(chance)
                change = k_factor * (score - (odds + 0.5 * draw_weight) / norm)
                if abs(margin) > 1:
                    change *= abs(margin) ** margin_power
                rating[home] += change
                rating[away] -= change
        rating = carry_over * rating + (1.0 - carry_over) * rating.mean()
    return loss / (seasons * rounds * matches)


def jax_peer(params, fixtures, goals):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loss(params, fixtures, goals):
        settings, initial = params
        k_factor, home_advantage, draw_weight, margin_power, carry_over = settings
        margin = goals[..., 0] - goals[..., 1]
        score = 0.5 + 0.5 * jnp.sign(margin).astype(float)
        gain = k_factor * jnp.maximum(jnp.abs(margin), 1.0) ** margin_power

        def week(rating, drive):
            sides, score, gain = drive
            before = rating[sides]
            odds = jnp.exp(0.5 * (before[:, 0] + home_advantage - before[:, 1]))
            change = gain * (score - (odds + 0.5 * draw_weight) / (odds + draw_weight + 1 / odds))
            change = change[:, None] * jnp.array([1.0, -1.0])
            return rating.at[sides].add(change, unique_indices=True), odds

        def season(rating, drive):
            rating, odds = jax.lax.scan(week, rating, drive)
            return carry_over * rating + (1.0 - carry_over) * rating.mean(), odds

        _, odds = jax.lax.scan(season, initial, (fixtures, score, gain))
        weight = jnp.where(margin > 0, odds, jnp.where(margin < 0, 1.0 / odds, draw_weight))
        return -jnp.log(weight / (odds + draw_weight + 1.0 / odds)).mean()

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((params, fixtures, goals))
    return lambda: jax.block_until_ready(fn(*args))
